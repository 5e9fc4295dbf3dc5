"""Region properties of a label map or label volume, with the conventions of `regionprops`.

Most are computed from runs, so after one pass over the pixels the cost is proportional to the
boundary length. Row `i` of every result belongs to label `i + 1`; label 0 is never measured.
"""
