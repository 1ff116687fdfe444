"""The comparison as JSON."""

from __future__ import annotations

import json

from mitrace.model.comparison import Comparison


def render(comparison: Comparison) -> str:
    return json.dumps(comparison.to_json(), indent=2) + "\n"
