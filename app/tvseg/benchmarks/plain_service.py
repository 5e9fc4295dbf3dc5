"""The baseline of the whole service: what one would write with FastAPI, scikit-image and Pillow."""

from io import BytesIO

import numpy as np
from fastapi import FastAPI, Response, UploadFile
from PIL import Image
from skimage.segmentation import felzenszwalb

app = FastAPI()


@app.get("/health")
def health() -> dict[str, str]:
    return {"status": "ready"}


@app.post("/segment")
def segment(image: UploadFile, k: float = 300, sigma: float = 0.8, min_size: int = 20) -> Response:
    pixels = np.asarray(Image.open(image.file).convert("RGB"))
    labels = felzenszwalb(pixels, scale=k, sigma=sigma, min_size=min_size) + 1
    png = BytesIO()
    Image.fromarray(labels.astype(np.uint16)).save(png, "PNG")
    return Response(png.getvalue(), 200, {"X-Region-Count": str(labels.max())}, "image/png")
