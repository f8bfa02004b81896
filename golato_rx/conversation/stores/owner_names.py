"""The names under which leases are held.

An owner id, `store-loop`, stands for one event loop's use of one open store. A head's owner, `store-loop/12`, adds the
number of the page after which the lease was taken. A loop that loses the lease and takes it again thus has a new name,
so its old run cannot mistake the new lease for its own.
"""

NOBODY = "nobody"  # The owner id of a lease that no event loop will use.


def new_owner_id(store: str, loop: str) -> str:
    return f"{store}-{loop}"


def owner_name(owner_id: str, after_page: int) -> str:
    return f"{owner_id}/{after_page}"


def owner_id_of(name: str) -> str:
    return name.partition("/")[0]


def is_same_loop(owner_id: str, other_id: str) -> bool:
    """Whether two owner ids are of one event loop, which may have opened a database through several stores."""
    return owner_id.partition("-")[2] == other_id.partition("-")[2]
