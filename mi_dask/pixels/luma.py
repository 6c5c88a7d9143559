"""Models learn BT.601 luma on the studio range: BLACK + SPAN * (RGB @ LUMA)."""

import numpy as np

LUMA = np.array([0.299, 0.587, 0.114])
BLACK, SPAN = 16 / 255, 219 / 255
