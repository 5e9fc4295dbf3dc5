"""Errors that a user can cause. Each message names the cause and how to correct it."""


class TvsegError(Exception):
    status = 422
    title = "Unprocessable request"


class BadOption(TvsegError):
    title = "Bad option"


class BadFile(TvsegError):
    title = "Bad file"


class NotInstalled(TvsegError):
    title = "Model not installed"


class TooLarge(TvsegError):
    status = 413
    title = "Too large"


class UnsupportedFormat(TvsegError):
    status = 415
    title = "Unsupported format"


class UnknownImage(TvsegError):
    status = 404
    title = "Unknown image"

    def __str__(self) -> str:
        return "This server does not hold, or no longer holds, that image_id. Send the image again."


class NotAllowed(TvsegError):
    status = 401
    title = "API key needed"


class BadGateway(TvsegError):
    status = 502
    title = "Download failed"


class Busy(TvsegError):
    status = 503
    title = "Busy"


class WorkerCrashed(TvsegError):
    status = 500
    title = "Worker crashed"


class ExecutorFailed(TvsegError):
    """The workers cannot run any further job, so a directory run stops."""

    status = 500
    title = "Executor failed"


class StorageUnavailable(TvsegError):
    status = 507
    title = "Insufficient storage"
