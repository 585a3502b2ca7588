"""Replacing a name, interrupted or overtaken at the points that a real race seldom hits."""

import json
import time

import numpy as np
import pytest

import normtrace as nt
from normtrace_service.core.context import Context
from normtrace_service.core.service import Service
from normtrace_service.core.single_flight import Job, current_job
from normtrace_service.errors import StoreFullError, UnavailableError
from normtrace_service.questions import curve, tail_risk
from normtrace_service.settings import Settings
from normtrace_service.store.folder import Folder
from normtrace_service.store.layout import Upload

TABLE = ["book/a", "book/b"]


class Replica:
    def __init__(self, folder, **settings):
        service = Service(Settings.model_construct(store=str(folder), **settings))
        self.datasets, self.uploads = service.datasets[None], service.uploads[None]
        self.catalog = self.datasets.catalog

    def put(self, name, value, ttl=None):
        self.uploads.keep_named([name], [nt.Losses([value])], ttl)

    def put_table(self, a, b, between=lambda: None):
        def columns():
            yield nt.Losses([a])
            between()
            yield nt.Losses([b])

        self.uploads.keep_named(TABLE, columns(), None, "book/")

    def values(self, prefix):
        return self.datasets.pool_prefix(prefix).losses.values.tolist()

    def portfolio(self, **source):
        request, context = tail_risk.TailRiskRequest(contributions=True, **source), self.context()
        return context.run(lambda: tail_risk.get_tail_risk(request, context))["portfolio"][0]["var"]

    def context(self):
        current_job.set(Job())
        return Context(self.datasets)


@pytest.fixture
def one(tmp_path):
    return Replica(tmp_path)


@pytest.fixture
def two(tmp_path):
    return Replica(tmp_path)


def before_first(monkeypatch, owner, method, action, when=lambda *_: True):
    original = getattr(owner, method)

    def interposed(*arguments, **options):
        if when(*arguments):
            monkeypatch.setattr(owner, method, original)
            action()
        return original(*arguments, **options)

    monkeypatch.setattr(owner, method, interposed)


def test_a_pool_keeps_a_name_that_is_replaced_while_it_is_listed(one, two, monkeypatch):
    one.put("h/1", 1)
    one.put("h/2", 2)
    before_first(monkeypatch, Folder, "head", lambda: two.put("h/2", 3))
    assert one.values("h/") == [1, 3]


def test_a_killed_replacement_does_not_take_the_name_with_it_when_it_expires(one, monkeypatch):
    def kill():
        monkeypatch.setattr(one.catalog, "remove", lambda *_, **__: None)
        raise SystemExit

    one.put("kept", 1)
    before_first(monkeypatch, Folder, "put", kill, lambda _, key, *__: "names/" in key)
    with pytest.raises(SystemExit):
        one.put("kept", 2, ttl=0.001)
    monkeypatch.undo()
    time.sleep(0.002)
    one.uploads.sweep()
    assert one.values("kept") == [1]
    assert one.catalog.copies(nt.Losses([2]).id, expired=True) == []


def test_two_replacements_with_one_stamp_leave_one(one, two, monkeypatch):
    ahead = Upload("0" * 64, 8, "name", int((time.time() + 60) * 1e6))
    one.catalog.add(ahead, [np.zeros(8, np.uint8)], None)
    before_first(monkeypatch, Folder, "put", lambda: two.put("name", 2))
    one.put("name", 1)
    assert one.values("name") in ([1], [2])
    assert len(list(one.catalog.by_id())) == 1


def test_a_table_that_does_not_fit_leaves_the_old_one_whole(tmp_path):
    replica = Replica(tmp_path, store_quota_bytes=4 * 8)
    replica.put_table(1, 2)
    with pytest.raises(StoreFullError):
        replica.uploads.keep_named(TABLE, [nt.Losses([3]), nt.Losses([4, 5, 6])], None, "book/")
    assert replica.values("book/") == [1, 2]
    assert len(list(replica.catalog.by_id())) == 2


def test_old_and_new_columns_are_never_mixed(one, two):
    def ask():
        assert two.portfolio(columns_prefix="book/") == two.portfolio(columns=TABLE) == 3
        assert two.values("book/") == [1, 2]

    one.put_table(1, 2)
    one.put_table(10, 20, between=ask)
    assert two.portfolio(columns=TABLE) == 30
    one.put("book/b", 5)
    assert two.portfolio(columns_prefix="book/") == 15


def test_a_new_column_does_not_join_the_old_ones(one, two):
    def ask():
        with pytest.raises(UnavailableError, match="'book/' is only partly replaced"):
            two.values("book/")

    one.uploads.keep_named(["book/b"], [nt.Losses([2])], None, "book/")
    one.put_table(10, 20, between=ask)


def test_of_two_tables_at_once_the_later_wins_whole(one, two):
    one.put_table(1, 2, between=lambda: two.put_table(10, 20))
    assert one.values("book/") == [10, 20]
    assert len(list(one.catalog.by_id())) == 2


def test_a_table_answers_if_it_is_replaced_after_it_was_listed(one, two, monkeypatch):
    two.put_table(1, 2)
    before_first(monkeypatch, one.datasets, "get", lambda: two.put_table(10, 20))
    assert one.portfolio(columns_prefix="book/") == 30


def test_a_curve_is_not_shared_with_one_that_has_older_values(one, monkeypatch):
    request = curve.CurveRequest(losses=[0], divergence="kl", lambdas=[1], values_dataset="values")
    answers = []

    def ask():
        reply = curve.trace_curve(request, one.context())
        answers.extend((json.loads(reply) if isinstance(reply, bytes) else reply)["expected"])

    one.put("values", 1)
    before_first(monkeypatch, curve, "covering_curve", lambda: (one.put("values", 2), ask()))
    ask()
    assert answers == [2, 1]


def test_an_upload_does_not_promise_an_expiry_that_another_overrides(one):
    one.uploads.keep(nt.Losses([1]), None)
    assert one.uploads.keep(nt.Losses([1]), 60)[0]["expires"] is None
