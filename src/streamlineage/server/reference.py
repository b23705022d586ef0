"""/docs: Swagger UI over /openapi.json, from files that come with the package."""

from pathlib import Path

from fastapi import APIRouter
from fastapi.responses import FileResponse

_PAGE = Path(__file__).with_name("page") / "reference" / "index.html"
_POLICY = [
    "default-src 'self'",
    "style-src 'self' 'unsafe-inline'",
    "img-src 'self' data:",
    "base-uri 'none'",
    "frame-ancestors 'none'",
]

router = APIRouter(include_in_schema=False)


@router.get("/docs")
async def docs() -> FileResponse:
    return FileResponse(_PAGE, headers={"Content-Security-Policy": "; ".join(_POLICY)})
