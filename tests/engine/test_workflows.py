import subprocess

from tests.lab.programs import CHECKOUT, program


def test_actionlint_accepts_the_workflows():
    workflows = sorted(CHECKOUT.glob(".github/workflows/*.yml"))
    result = subprocess.run([program("actionlint"), *workflows], cwd=CHECKOUT, capture_output=True, text=True)
    assert (len(workflows), result.stdout, result.returncode) == (5, "", 0)
