import json
import subprocess
import sys

from linkerd_stack.access.declared import effective_access
from linkerd_stack.plan.access import access_table
from linkerd_stack.plan.graph import access_graph
from tests.lab.programs import CHECKOUT
from tests.workloads import allow, checked, group, shop, workload

ACCESS = effective_access(
    checked(
        shop(
            workload("web", allow("shop/end", "edge/*")),
            workload("end", allow("shop/web", audit=True)),
            workload("old", {"inject": False}, ports=[]),
            workload("mailer", ports=[]),
            namespace={"defaultInboundPolicy": "deny"},
        )
    )
)


def test_the_table():
    assert access_table(ACCESS).splitlines() == [
        "Who can reach what",
        "",
        "  shop/mailer  other ports  nobody",
        "  shop/web     http (8080)  edge/*, shop/end",
        "",
        "Open to all",
        "",
        "  shop/end     http (8080)  audit: denies nobody; without it, only shop/web",
        "  shop/old     other ports  not meshed",
    ]


def test_no_policy_covers_the_other_ports_of_a_machine():
    access = effective_access(checked(shop(groups=[group()], namespace={"defaultInboundPolicy": "deny"})))
    assert access_table(access).splitlines()[2:] == [
        "  shop/billing  http (8080)  nobody",
        "",
        "Open to all",
        "",
        "  shop/billing  other ports  skips the proxy",
    ]


def test_the_graph_keeps_names_as_text():
    assert access_graph(ACCESS).splitlines() == [
        "flowchart LR",
        '  subgraph s0["shop"]',
        '    n0["end"]',
        '    n1["mailer"]',
        '    n2["old"]',
        '    n3["web"]',
        "  end",
        '  n4(["anyone"])',
        '  n5(["edge/#42;"])',
        '  n4 -.->|"http (8080) audited"| n0',
        '  n4 -.->|"other ports"| n2',
        '  n5 -->|"http (8080)"| n3',
        '  n0 -->|"http (8080)"| n3',
        '  n3 -->|"http (8080)"| n0',
    ]


def test_plan_reports_and_writes_the_examples_access(tmp_path):
    flags = ["--config-file=examples/shop/Pulumi.shop.yaml", "--json", f"--out={tmp_path}"]
    result = subprocess.run([sys.executable, "-m", "linkerd_stack", "plan", *flags], cwd=CHECKOUT, capture_output=True)
    rows = {(row["target"], row["port"]): row for row in json.loads(result.stdout)["access"]}
    assert rows["shop/cart", 8080]["callers"] == ["shop/checkout", "shop/web"]
    open_to_all = {target for (target, _), row in rows.items() if row["openToAll"]}
    assert open_to_all == {"edge/gateway", "shop/search", "shop/billing", "data/ledger"}
    assert '["cart"]' in (tmp_path / "access.mmd").read_text()
    assert "name: cart-8080-identities" in (tmp_path / "objects.yaml").read_text()
