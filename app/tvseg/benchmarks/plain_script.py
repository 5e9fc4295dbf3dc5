"""The baseline of the command: `python plain_script.py IMAGE OUTPUT`, with scikit-image alone."""

import sys

import numpy as np
from skimage.io import imread, imsave
from skimage.segmentation import felzenszwalb

if __name__ == "__main__":
    labels = felzenszwalb(imread(sys.argv[1]), scale=300, sigma=0.8, min_size=20) + 1
    imsave(sys.argv[2], labels.astype(np.uint16), check_contrast=False)
