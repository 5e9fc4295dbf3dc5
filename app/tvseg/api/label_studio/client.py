"""Downloads from Label Studio: the only connections that the service opens.

A task's URL is untrusted. Every request, also after a redirect, must stay below the configured URL.
"""

import asyncio
import posixpath
import ssl
from base64 import urlsafe_b64encode
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager

import httpx
import msgspec

from tvseg.api.form import receive_bytes
from tvseg.errors import BadGateway, BadOption
from tvseg.settings import get_settings

MAX_REDIRECT_COUNT = 5
STORAGE_SCHEMES = ("s3", "gs", "azure-blob")
"""Label Studio resolves these URIs, with the credentials of the project's source storage."""

TOKEN_HINT = "Set TVSEG_LABEL_STUDIO_TOKEN to a valid token of a member of the project."
STORAGE_HINT = "For cloud storage, turn off 'Use pre-signed URLs' in the storage's settings."


class AccessToken(msgspec.Struct):
    access: str


class LabelStudioClient:
    def __init__(self, url: str, token: str) -> None:
        self.base_url = httpx.URL(url.rstrip("/") + "/")
        self._ssl_context = ssl.create_default_context()
        # A personal token is a JWT, which is exchanged for a short-lived access token.
        self._refresh_token = token if token.count(".") == 2 else None
        self._authorization = f"Token {token}" if token and not self._refresh_token else None

    def resolve_url(self, reference: str, task_id: int) -> httpx.URL:
        """Return the URL of an image, given its `reference` in the data of task `task_id`."""
        try:
            if reference.partition("://")[0] in STORAGE_SCHEMES:
                query = {"fileuri": urlsafe_b64encode(reference.encode()).decode()}
                return self.base_url.join(f"tasks/{task_id}/presign/").copy_with(params=query)
            if reference.startswith("upload/"):  # An upload that is kept in cloud storage.
                url = self.base_url.join("storage-data/uploaded/")
                return url.copy_with(params={"filepath": reference})
            if reference.startswith("/data/") and not reference.startswith(self.base_url.path):
                reference = reference[1:]  # Label Studio is served below a path.
            url = self.base_url.join(reference)
        except (httpx.InvalidURL, ValueError) as error:
            raise BadOption(f"The image of task {task_id} has an invalid URL: {error}") from None
        if not self._is_allowed(url):
            raise BadOption(
                f"The image of task {task_id} is not a file of the Label Studio at "
                "TVSEG_LABEL_STUDIO_URL, and no other URL is fetched. Upload the image to Label "
                "Studio, or add it through a source storage."
            )
        return url

    async def download_image(self, url: httpx.URL, stack: AsyncExitStack) -> bytes:
        """Return the content at `url`, valid until `stack` closes. The limits of uploads apply."""
        timeout = get_settings().deadline_seconds
        try:
            # Without trust_env=False, a proxy named in the environment would receive the token.
            async with (
                asyncio.timeout(timeout),
                httpx.AsyncClient(
                    verify=self._ssl_context,
                    trust_env=False,
                    timeout=None,
                    headers={"Accept-Encoding": "identity"},
                ) as client,
            ):
                return await self._follow_redirects(client, url, stack)
        except TimeoutError:
            raise BadGateway(
                f"The download from Label Studio took longer than {timeout:g} s "
                "(TVSEG_DEADLINE_SECONDS)."
            ) from None
        except httpx.HTTPError as error:  # Its message could quote a header.
            raise BadGateway(
                f"The request to TVSEG_LABEL_STUDIO_URL failed with {type(error).__name__}. "
                "Check that the service can reach that URL, and trusts its certificate."
            ) from None

    async def _follow_redirects(
        self, client: httpx.AsyncClient, url: httpx.URL, stack: AsyncExitStack
    ) -> bytes:
        for _ in range(MAX_REDIRECT_COUNT + 1):
            async with self._send_authorised(client, url) as response:
                if response.next_request is None:
                    return await _read_body(response, stack)
                url = response.next_request.url
            if not self._is_allowed(url):
                raise BadGateway(
                    "Label Studio redirected the download away from TVSEG_LABEL_STUDIO_URL, and "
                    f"no other URL is fetched. {STORAGE_HINT}"
                )
        raise BadGateway(f"Label Studio redirected the download over {MAX_REDIRECT_COUNT} times.")

    @asynccontextmanager
    async def _send_authorised(
        self, client: httpx.AsyncClient, url: httpx.URL
    ) -> AsyncIterator[httpx.Response]:
        async def send_request() -> httpx.Response:
            headers = {"Authorization": self._authorization} if self._authorization else {}
            return await client.send(client.build_request("GET", url, headers=headers), stream=True)

        response = await send_request() if self._authorization or not self._refresh_token else None
        if response is None or (self._refresh_token and response.status_code == 401):
            if response is not None:  # The access token has expired.
                await response.aclose()
            await self._refresh_access_token(client)
            response = await send_request()
        async with aclosing(response):
            yield response

    async def _refresh_access_token(self, client: httpx.AsyncClient) -> None:
        url, body = self.base_url.join("api/token/refresh/"), {"refresh": self._refresh_token}
        async with client.stream("POST", url, json=body) as response, AsyncExitStack() as stack:
            try:
                token = msgspec.json.decode(await _read_body(response, stack), type=AccessToken)
            except msgspec.DecodeError:
                raise BadGateway("TVSEG_LABEL_STUDIO_URL returned no access token.") from None
        self._authorization = f"Bearer {token.access}"

    def _is_allowed(self, url: httpx.URL) -> bool:
        """Return whether `url` is below `base_url`. Its REST API has no images, but has effects."""
        base, path = self.base_url, posixpath.normpath("/" + url.path.lstrip("/")) + "/"
        return (
            (url.scheme, url.userinfo, url.host, url.port)
            == (base.scheme, base.userinfo, base.host, base.port)
            and path.startswith(base.path)
            and not path.startswith(f"{base.path}api/")
        )


async def _read_body(response: httpx.Response, stack: AsyncExitStack) -> bytes:
    if response.status_code != 200:
        hint = TOKEN_HINT if response.status_code in (401, 403) else "Check the task's image."
        raise BadGateway(f"Label Studio responded with status {response.status_code}. {hint}")
    # Raw bytes, so that a compressed body cannot expand beyond the limit.
    return await receive_bytes(response.aiter_raw(), stack)
