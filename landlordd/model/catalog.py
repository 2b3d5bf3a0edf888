"""What genai-prices knows of a model id. Its data comes with the package, so nothing is fetched."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo


def look_up(model_id: str) -> "ModelInfo | None":
    """The form of an id tells its provider. The first call takes some tenths of a second."""
    from genai_prices.data_snapshot import get_snapshot

    provider = "aws" if "anthropic." in model_id else "google" if "@" in model_id else "anthropic"
    try:
        # A Bedrock ARN ends in the id.
        return get_snapshot().find_provider_model(model_id.rpartition("/")[2], None, provider, None)[1]
    except LookupError:
        return None
