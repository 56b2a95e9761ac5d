import pickle

from roboreel import DataError


def test_a_remedy_ends_the_message_through_every_layer():
    error = DataError("a.mp4 is empty.", "empty-file", "Copy it.").at("front")
    assert (error.problem, error.remedy) == ("front: a.mp4 is empty.", "Copy it.")
    outer = pickle.loads(pickle.dumps(error.at("episode 2", "Drop it.").at("data", "Drop it.")))
    assert str(outer) == "data: episode 2: front: a.mp4 is empty. Copy it. Drop it."
    assert (outer.code, outer.remedy) == ("empty-file", "Drop it.")
