"""Short ways to write the settings of workloads and machines."""

from linkerd_stack.checks.review import review_settings


def workload(name="web", traits=None, **more):
    namespace, _, name = name.rpartition("/")
    declared = {"name": name, "namespace": namespace or "shop", "selector": {"app": name}}
    return declared | {"ports": [{"name": "http", "port": 8080}], "traits": traits or {}} | more


def group(name="billing", traits=None, **more):
    declared = {key: value for key, value in workload(name, traits).items() if key != "selector"}
    return declared | {"service": True, "machines": {f"{declared['name']}-1": f"10.9.0.{len(name)}"}} | more


def shop(*workloads, groups=(), namespace=None, **more):
    namespaces = {"shop": {"inject": True} | (namespace or {})}
    return {"namespaces": namespaces, "workloads": list(workloads), "externalWorkloads": list(groups)} | more


def allow(*callers, **more):
    return {"allow": [{"from": list(callers), **more}]}


def checked(settings):
    review = review_settings(settings)
    assert review.errors == []
    return review.settings
