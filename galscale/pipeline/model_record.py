"""What a catalogue keeps of its model, so that `methods` can do without the model's folder."""

from typing import Any

from galscale.model.folder import Model


def training_record(model: Model) -> dict[str, Any]:
    card = model.card.to_json()
    counts = [card["provenance"].get(kind, {}).get("galaxies", {}) for kind in card["features"]]
    return {
        # `correct` may later put another model's name on the galaxies that this one predicted.
        "model_digest": model.digest,
        "synthetic": card["synthetic"],
        "source_formats": card["provenance"].get("source_formats", []),
        "stores": card["provenance"].get("stores", []),
        "galaxies": sum(each.get("training", 0) for each in counts),
        "corrected_stores": len(card["resolution_corrections"]),
        "matched": bool(card.get("matched")),
    }
