"""Learning to enlarge images, and enlarging them."""
