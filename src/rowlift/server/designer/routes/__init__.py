"""The page, and the routes that it calls."""

from fastapi import APIRouter

from rowlift.server.designer.routes import files, page, running, samples, steps
from rowlift.server.designer.workspace import lifespan

router = APIRouter(lifespan=lifespan)
router.include_router(page.router, include_in_schema=False)
for _module in files, samples, steps, running:
    router.include_router(_module.router, prefix="/api/designer", tags=["designer"])
