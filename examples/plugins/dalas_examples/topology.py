"""A topology with a hub: dalas run ... --set topology=star"""


def star(nodes):
    """Every node passes to the first, and that one to the coordinator."""
    hub, *others = nodes
    return {hub.id: None} | {node.id: hub.id for node in others}
