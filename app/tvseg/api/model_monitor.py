"""Which models the server has, for /health, the metrics and the log."""

from threading import Lock

from tvseg.api.observability import log_event
from tvseg.jobs.model_inventory import find_model_problems, get_installed_models


class ModelMonitor:
    """Reports only. Each worker reloads a model itself, when the model's files change."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._logged: object = None

    def scan_models(self, always_log: bool = False) -> tuple[dict[str, str], list[str]]:
        """Return the SHA-256 of each model and the unusable files. Log them if they changed."""
        with self._lock:
            models, problems = state = get_installed_models(), find_model_problems()
            if always_log or state != self._logged:
                self._logged = state
                log_event({"event": "models", "models": models, "model_problems": problems})
            return state
