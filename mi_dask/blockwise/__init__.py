"""Operations on stored rows, a block at a time: sort, gather, sample and k-means."""
