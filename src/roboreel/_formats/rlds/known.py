"""What is known of public datasets but stated in none of their files, by how their names start."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from roboreel._formats.arrays.keys import IMAGES

_RATES = {
    1: "robo_net uiuc_d3field",
    2: "ucsd_kitchen",
    3: "fractal rt_1 nyu_door nyu_rot nyu_franka_play ucsd_pick berkeley_gnm_recon",
    5: "bridge berkeley_autolab_ur5 berkeley_mvp dlr_edan stanford_robocook cmu_play_fusion"
    " berkeley_gnm_cory_hall robo_set",
    10: "kuka jaco_play berkeley_cable roboturk language_table columbia_cairlab stanford_hydra"
    " furniture_bench cmu_franka cmu_stretch cmu_playing bc_z usc_cloth utokyo_pr2 utokyo_xarm"
    " kaist tokyo_u_lsmo dlr_sara imperialcollege berkeley_fanuc berkeley_gnm_sac_son fmb spoc"
    " robot_vqa",
    12.5: "asu_table_top",
    15: "droid r2d2 taco_play mimic_play",
    20: "viola austin_ stanford_kuka maniskill iamlab utaustin_mutex plex_robosuite libero",
    30: "toto berkeley_rpt qut_dexterous conq_hose io_ai_tech",
    50: "aloha utokyo_saytap",
    66.6: "eth_agent",
}
"""Open X-Embodiment's table of control frequencies."""

_BGR = ("stanford_hydra", "utaustin_mutex", "berkeley_fanuc", "fmb")
_DROID = ("droid", "r2d2")
_KUKA_FLOATS = ("base_pose_tool_reached", "gripper_closed")


def usual_fps(dataset: str) -> float | None:
    return next((fps for fps, s in _RATES.items() if dataset.startswith(tuple(s.split()))), None)


def hides_floats(dataset: str, path: str) -> bool:
    """Whether zlib data in a string is known to be float32."""
    return dataset.startswith("kuka") or path.endswith(_KUKA_FLOATS)


def spells_with_integers(dataset: str, path: str) -> bool:
    """Whether a tensor holds the bytes of the task, padded with zeros."""
    return dataset.startswith("language_table") and path == "steps/observation/instruction"


def success(dataset: str, metadata: Mapping[str, object]) -> bool | None:
    path = str(metadata.get("file_path")) if dataset.startswith(_DROID) else ""
    return "/success/" in path if "/success/" in path or "/failure/" in path else None


def advice(dataset: str, orders: Mapping[str, str], skip_first: int) -> Iterator[str]:
    """`orders` has the channel order in force for each colour camera."""
    swapped = [
        key.removeprefix(IMAGES)
        for key, order in orders.items()
        if order == "rgb" and _is_bgr(dataset, key)
    ]
    if swapped:
        option = ", ".join(f"{name}: bgr" for name in swapped)
        yield f"This dataset is known to be BGR. For true colours, set channel_order: {{{option}}}."
    if dataset.startswith("bridge") and not skip_first:
        yield "Bridge's first action is a dummy. Octo and OpenVLA drop it, as skip_first: 1 does."
    if dataset.startswith(_DROID):
        yield 'DROID holds failed episodes too. episode.metadata["success"] tells them apart.'


def _is_bgr(dataset: str, key: str) -> bool:
    is_ur5_hand = dataset.startswith("berkeley_autolab_ur5") and key == f"{IMAGES}hand_image"
    return is_ur5_hand or dataset.startswith(_BGR)
