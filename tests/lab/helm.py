"""Renders charts with the real Helm, with no cluster."""

import json
import tempfile

import yaml

from tests.lab import commands
from tests.lab.programs import program


def parse_objects(text):
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    return [document for document in yaml.load_all(text, loader) if document]


class Helm:
    def __init__(self):
        self.path = program("helm")

    def __call__(self, *args, **options):
        with tempfile.TemporaryDirectory() as home:
            return commands.run([self.path, *args], env=commands.lab_environment(home), **options)

    def template(self, chart, values=None, *, name=None, namespace="linkerd", kubernetes="1.34.0"):
        """The objects that a chart folder renders to."""
        flags = [f"--namespace={namespace}", f"--kube-version={kubernetes}", "--values=-"]
        result = self("template", name or chart.name, chart, *flags, input=json.dumps(values or {}))
        return parse_objects(result.stdout)
