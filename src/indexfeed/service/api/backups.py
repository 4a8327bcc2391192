"""Backing up and restoring."""

from fastapi import APIRouter

router = APIRouter(tags=["operating"])
