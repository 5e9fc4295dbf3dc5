"""Opening GDAL datasets. rasterio is imported on first use, since that takes 0.2 s."""

import warnings
from threading import Lock
from typing import Any

_WARNING_FILTERS_LOCK = Lock()  # `catch_warnings` saves and restores process-wide state.


def open_dataset(path: str, mode: str, driver: str, **options: Any) -> Any:
    """Call `rasterio.open` with one `driver`. A missing georeference causes no warning."""
    import rasterio

    category = rasterio.errors.NotGeoreferencedWarning
    with _WARNING_FILTERS_LOCK, warnings.catch_warnings(action="ignore", category=category):
        return rasterio.open(path, mode, driver=driver, **options)
