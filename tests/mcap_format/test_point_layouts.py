"""The layouts that publishers give a PointCloud2."""

import numpy as np
import pytest

import roboreel
from tests.fixtures.long_recording import JOINTS, arm, at, cloud
from tests.fixtures.mcap import ros, write_mcap
from tests.fixtures.reading import everything

DATATYPES = {"<f4": 7, "<i8": 9, "<u8": 10, "|b1": 11}


def message(points, **changes):
    fields = [
        {"name": name, "offset": offset, "datatype": DATATYPES[dtype.str], "count": 1}
        for name, (dtype, offset) in points.dtype.fields.items()
    ]
    height, width = points.shape
    layout = {"height": height, "width": width, "point_step": points.itemsize}
    data = np.frombuffer(points.tobytes(), np.uint8)
    return layout | {"fields": fields, "row_step": points.strides[0], "data": data} | changes


def test_pcls_wide_integers_and_booleans():
    dtype = [("x", "<f4"), ("id", "<i8"), ("time", "<u8"), ("valid", "?")]
    points = np.array([[(1, -(2**40), 2**63 + 1, True), (2, 3, 4, False)]], dtype)
    assert roboreel.mcap.points(message(points)).tolist() == points[0].tolist()


@pytest.mark.parametrize("row_step", [0, 3, 12, 24])
def test_data_without_padding_needs_no_row_step(row_step):
    points = np.arange(6, dtype="<f4").reshape(2, 3).view([("x", "<f4")])
    found = roboreel.mcap.points(message(points, row_step=row_step))
    assert found["x"].tolist() == [0, 1, 2, 3, 4, 5]


def test_rows_may_be_padded_but_never_overlap():
    points = np.arange(6, dtype="<f4").reshape(2, 3).view([("x", "<f4")])
    assert roboreel.mcap.points(message(points, width=2))["x"].tolist() == [0, 1, 3, 4]
    with pytest.raises(roboreel.DataError, match="row_step"):
        roboreel.mcap.points(message(points, width=2, row_step=2))


def test_a_cloud_that_was_never_filled_in_has_no_points(tmp_path):
    layout = 0, 0, [], False, 0, 0, np.empty(0, np.uint8), False
    blank = ros("/points", at(0.1), "sensor_msgs/msg/PointCloud2", *layout)
    clouds = [cloud(at(0), [1, 2, 3]), blank, cloud(at(0.2), [4, 5, 6])]
    path = write_mcap(tmp_path / "0.mcap", arm(0, 0.21) + clouds)
    mapping = JOINTS | {"features": {"cloud": {"topic": "/points", "points": 1}}}
    found = everything(roboreel.open(path, mcap=mapping))
    assert found["cloud"][:, 0].tolist() == [[1, 2, 3], [0, 0, 0], [4, 5, 6]]
