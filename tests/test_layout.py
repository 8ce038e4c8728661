"""What import-linter's contracts, in pyproject.toml, cannot see."""

import grimp


def test_no_package_is_in_a_circle_with_its_own_modules():
    graph = grimp.build_graph("rowlift", cache_dir=None)
    circles = {
        package: graph.find_upstream_modules(package) & graph.find_downstream_modules(package)
        for package in graph.modules
        if graph.find_children(package)
    }
    assert {package: modules for package, modules in circles.items() if modules} == {}
