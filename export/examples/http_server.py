"""Classify or caption images over HTTP, on this computer only. It needs fastapi and uvicorn.

Usage: python http_server.py MODEL.onnx [PORT]
Then:  curl --data-binary @digit.png http://127.0.0.1:8000/predict
"""

import sys

import uvicorn
from fastapi import FastAPI, HTTPException, Request
from fastapi.concurrency import run_in_threadpool

import dgdn_runtime

MAX_BYTES = 20_000_000

served = dgdn_runtime.load(sys.argv[1])
app = FastAPI()


@app.post("/predict")
async def predict(request: Request) -> dict[str, str | float | None]:
    """The request's body is one image file."""
    body = bytearray()
    # Counted as it arrives, since a client need not declare its length.
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BYTES:
            raise HTTPException(413, f"Expected an image of at most {MAX_BYTES:,} bytes.")
    try:
        (result,) = await run_in_threadpool(served.predict, bytes(body))
    except dgdn_runtime.InputError as error:
        raise HTTPException(400, str(error)) from None
    if result.caption is not None:
        return {"caption": result.caption}
    return {"label": result.label, "probability": result.probability}


uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[2]) if len(sys.argv) > 2 else 8000)
