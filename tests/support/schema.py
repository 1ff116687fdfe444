"""Checking JSON against the published schemas."""

import json

from jsonschema import Draft202012Validator

from tests.support.workload import ROOT


def validate(found, schema="report"):
    """More strictly than as published: a key that the schema leaves out fails too."""

    def closed(node):
        return node | {"additionalProperties": False} if "required" in node else node

    text = (ROOT / "docs" / "schema" / f"{schema}.json").read_text()
    Draft202012Validator.check_schema(json.loads(text))
    Draft202012Validator(json.loads(text, object_hook=closed)).validate(found)
