import pickle

from golato_rx.values.lru import LruCache


def test_the_entry_that_was_used_longest_ago_is_dropped():
    cache = LruCache(max_entries=2)
    cache.put("a", 1)
    cache.put("b", 2)
    cache.get("a")
    cache.put("c", 3)
    assert [cache.get(key) for key in "abc"] == [1, None, 3]


def test_sizes_are_bounded_and_a_value_that_can_never_fit_pushes_nothing_out():
    cache = LruCache(max_size=10)
    for key, size in [("a", 4), ("a", 5), ("b", 5), ("c", 11)]:
        cache.put(key, size, size)
    assert [cache.get(key) for key in "abc"] == [5, 5, None]
    cache.put("c", 1, 1)
    assert [cache.get(key) for key in "abc"] == [None, 5, 1]
    assert pickle.loads(pickle.dumps(cache)).get("c") is None
