"""The file suffixes that directory scans accept. The content of a file selects its reader."""

LOSSLESS_SUFFIXES = frozenset(
    {".png", ".apng", ".gif", ".bmp", ".npy", ".pbm", ".pgm", ".ppm", ".pnm", ".pfm"}
    | {".tif", ".tiff", ".btf", ".tf2", ".tf8"}
)

IMAGE_SUFFIXES = LOSSLESS_SUFFIXES | (
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".webp", ".jp2", ".j2k", ".j2c", ".jpx", ".jxl"}
    | {".avif", ".avifs", ".heic", ".heif", ".hif", ".czi", ".nd2", ".lif"}
    | {".svs", ".qptiff", ".ndpi", ".scn", ".bif", ".lsm", ".stk"}  # Vendors' variants of TIFF.
)

LABEL_MAP_SUFFIXES = LOSSLESS_SUFFIXES | {".mat"}
