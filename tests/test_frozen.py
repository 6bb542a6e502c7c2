import pickle
from dataclasses import field, replace

from lakemark.frozen import frozen


@frozen
class Logon:
    user: str
    password: str = field(default="", repr=False)


@frozen
class Other(Logon):
    pass


def test_values_compare_hash_and_print_as_dataclasses_do():
    logon = Logon("a", "secret")
    assert repr(logon) == "Logon(user='a')"
    assert {logon, pickle.loads(pickle.dumps(logon))} == {logon}
    assert logon not in (replace(logon, password=""), Other("a", "secret"))
