"""The constants of BT.601 luma on the studio range, which is what models learn.

Luma is ``BLACK + SPAN * (RGB @ LUMA)``.
"""

import numpy as np

LUMA = np.array([0.299, 0.587, 0.114])
BLACK, SPAN = 16 / 255, 219 / 255
