"""The exposure page."""

from fastapi import APIRouter

router = APIRouter(tags=["operating"])
