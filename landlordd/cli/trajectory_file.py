"""Writes a trajectory into a file, with its images in a folder beside it, where Harbor's viewer looks for them."""

import base64
import json
from pathlib import Path, PurePosixPath

from landlordd.client.api import Client
from landlordd.client.connection import job_path
from landlordd.spec.errors import BadInput


def write_trajectory(client: Client, job: str, role: str | None, path: Path) -> dict[str, object]:
    """Return what was written, for `--json`. Raises BadInput if it cannot be."""
    trajectory = client.trajectory(job, role, link_images=True)
    job = trajectory["session_id"]
    results = (result for step in trajectory["steps"] for result in step.get("observation", {}).get("results", []))
    parts = (part for result in results if isinstance(result["content"], list) for part in result["content"])
    images = {PurePosixPath(part["source"]["path"]) for part in parts if part["type"] == "image"}
    try:
        path.write_text(json.dumps(trajectory, indent=2) + "\n", encoding="utf-8")
        for image in images:
            stored = client.connection.json("GET", job_path(job, "image"), query={"id": image.stem})
            (path.parent / "images").mkdir(exist_ok=True)
            (path.parent / "images" / image.name).write_bytes(base64.b64decode(stored["data"]))
    except OSError as error:
        raise BadInput(f"cannot write {error.filename or path} ({error.strerror}): give -o another path") from None
    return {"job": job, "path": str(path), "steps": len(trajectory["steps"]), "images": len(images)}
