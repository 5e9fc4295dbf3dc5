"""The optional API key."""

from base64 import b64decode
from secrets import compare_digest

from starlette.requests import Request

from tvseg.errors import NotAllowed
from tvseg.settings import get_settings

SECURITY_SCHEMES = {
    "Header": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
    "Bearer": {"type": "http", "scheme": "bearer"},
}


def check_api_key(request: Request) -> None:
    """Raise NotAllowed if TVSEG_API_KEY is set and `request` does not carry it."""
    if (expected := get_settings().api_key) is None:
        return
    if not compare_digest(_read_api_key(request), expected.get_secret_value().encode()):
        raise NotAllowed(
            "The API key is missing or wrong. Send it in the header 'X-API-Key: KEY' or "
            "'Authorization: Bearer KEY', or as the password of basic authentication."
        )


def _read_api_key(request: Request) -> bytes:
    # Starlette decodes headers as Latin-1, so encoding restores the bytes that were sent.
    if key := request.headers.get("x-api-key"):
        return key.encode("latin-1")
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":  # The only scheme that Label Studio can send.
        try:
            return b64decode(credentials).partition(b":")[2]
        except ValueError:
            return b""
    return credentials.encode("latin-1") if scheme.lower() == "bearer" else b""
