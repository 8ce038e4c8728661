"""These routes change with the page, so they are no part of the described API."""

from fastapi import APIRouter

from rowlift.server.designer.routes import files, page, running, samples, steps
from rowlift.server.designer.workspace import lifespan

router = APIRouter(lifespan=lifespan, include_in_schema=False)
router.include_router(page.router)
for _module in files, samples, steps, running:
    router.include_router(_module.router, prefix="/api/designer")
