import numpy as np
from scipy.spatial.transform import Rotation

import roboreel
from roboreel._tools.poses import TARGETS, derive_poses
from tests.fixtures.mcap import (
    MS,
    START,
    STORE,
    airbot_folder,
    as_json,
    float_array,
    joints,
    ros,
    write_mcap,
)
from tests.fixtures.reading import command, snapshot

POSE = "/follow/arm/pose"


def test_derived_topics_join_their_source(tmp_path):
    before = snapshot(airbot_folder(tmp_path / "example", 5))
    keys = ["--keys", f"{POSE}/position", f"{POSE}/orientation"]
    assert (
        command("poses", tmp_path / "example", *keys, "--targets", "rela", "rotation_6d").returncode
        == 0
    )
    names = ["position_rela", "orientation_rela", "rotation_6d", "rotation_6d_rela"]
    mapping = {
        "states": [f"{POSE}/position"],
        "features": {name: f"{POSE}/{name}" for name in names},
    }
    episode = roboreel.open(
        tmp_path / "example", join=[tmp_path / "example_processed"], mcap=mapping
    ).episodes[2]
    turned = Rotation.from_euler("z", np.arange(5)[:, None], degrees=True)
    np.testing.assert_allclose(episode["position_rela"], np.arange(5)[:, None] * [0.25, 0, 0])
    np.testing.assert_allclose(episode["orientation_rela"], turned.as_quat(), atol=1e-6)
    np.testing.assert_allclose(episode["rotation_6d"][0], [0, 1, 0, -1, 0, 0], atol=1e-6)
    np.testing.assert_allclose(
        episode["rotation_6d_rela"], turned.inv().as_matrix()[:, :2].reshape(5, 6), atol=1e-6
    )
    assert len(roboreel.mcap.episodes(tmp_path / "example_processed")[0].topics) == 4
    assert snapshot(tmp_path / "example") == before
    assert command("poses", tmp_path / "example").returncode == 2


def test_ros_poses(tmp_path):
    def pose(step):
        point = STORE.types["geometry_msgs/msg/Point"](step + 1, 0, 0)
        turn = STORE.types["geometry_msgs/msg/Quaternion"](0, 0, 0, 1)
        return ros(
            "/ee",
            START + step * MS,
            "geometry_msgs/msg/PoseStamped",
            STORE.types["geometry_msgs/msg/Pose"](point, turn),
        )

    write_mcap(tmp_path / "bags/a.mcap", list(map(pose, range(3))))
    command("poses", tmp_path / "bags", "--targets", "rela", "--out_dir", tmp_path / "out")
    (episode,) = roboreel.mcap.episodes(tmp_path / "out")
    assert episode.column("/ee/pose/position_rela").values[:, 0].tolist() == [0, 1, 2]


def test_a_zero_quaternion_names_file_and_step(tmp_path):
    write_mcap(
        tmp_path / "bags/7.mcap",
        [float_array("/a/orientation", START + n * MS, [0, 0, 0, n != 2]) for n in range(4)],
    )
    result = command("poses", tmp_path / "bags")
    assert result.returncode == 1
    assert "7.mcap, /a/orientation: step 2" in result.stderr


def derived(tmp_path, episodes, *keys):
    for number, entries in enumerate(episodes):
        write_mcap(tmp_path / f"bags/{number}.mcap", entries)
    out, _ = derive_poses(str(tmp_path / "bags"), keys, TARGETS, None, lambda *_: None)
    last = roboreel.mcap.episodes(out)[-1]
    return {topic: last.column(topic).values[-1] for topic in last.topics}


def test_transforms_are_read_by_field_name_and_actions_from_their_state(tmp_path):
    def transform(topic, x, degrees):
        turn = dict(
            zip("xyzw", Rotation.from_euler("z", degrees, degrees=True).as_quat(), strict=True)
        )
        fields = {"rotation": dict(sorted(turn.items())), "translation": {"z": 0, "y": 0, "x": x}}
        return as_json(topic, START, {"transform": fields})

    found = derived(
        tmp_path, [[transform("/ee", 1, 90), transform("/action/ee", 11, 180)]], "/action/ee"
    )
    quarter = Rotation.from_euler("z", 90, degrees=True).as_quat()
    np.testing.assert_allclose(found["/action/ee/transform/translation_rela"], [10, 0, 0])
    np.testing.assert_allclose(found["/action/ee/transform/rotation_rela"], quarter, atol=1e-6)
    np.testing.assert_allclose(
        found["/action/ee/transform/rotation_6d"], [-1, 0, 0, 0, -1, 0], atol=1e-6
    )


def test_joints_keep_the_order_of_the_first_episode(tmp_path):
    episodes = [
        [joints("/j", START + step * MS, step * np.array(values), names) for step in range(2)]
        for names, values in (("ab", [1, 100]), ("ba", [100, 1]))
    ]
    assert derived(tmp_path, episodes, "/j.position")["/j/position_rela"].tolist() == [1, 100]
