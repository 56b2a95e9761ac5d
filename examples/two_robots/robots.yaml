# Two robots under one config: one recorded as a LeRobot dataset, one as ROS 2 messages.
action_size: 16
val_set_proportion: 0.25

embodiment_datasets:
  desk:
    shape_meta:
      action:
        - {key: arm, lerobot_key: action, start_index: 0, raw_shape: 2, shape: 2}
        - {key: gripper, lerobot_key: action, start_index: 2, raw_shape: 1, shape: 1}
      state:
        - {key: arm, lerobot_key: observation.state, start_index: 0, raw_shape: 2, shape: 2}
      images:
        - {key: head, lerobot_key: observation.images.front, shape: [3, 128, 128]}
        - {key: wrist, lerobot_key: observation.images.wrist, shape: [3, 128, 128]}
    dataset_groups:
      - {weight: 1.0, dataset_dirs: [demo/lerobot]}

  mobile:
    shape_meta:
      action:
        - {key: arm, lerobot_key: /commands.position, raw_shape: 3, shape: 3}
      state:
        - {key: arm, lerobot_key: /joint_states.position, raw_shape: 3, shape: 3}
      images:
        - {key: head, lerobot_key: /front/image/compressed, shape: [3, 128, 128]}
    dataset_groups:
      - {weight: 2.0, dataset_dirs: [demo/mcap]}

processors:
  desk: &processor
    action_state_transforms:
      - {_target_: RelativeJoints, keys: [arm]}
    norm_default_mode: q01/q99
    use_stepwise_action_norm: true
    action_state_merger:
      _target_: PaddingMerger
      merge: true
      max_action_shape_meta: {arm: 3, gripper: 1}
      max_state_shape_meta: {arm: 3}
    train_transforms:
      head: &jitter
        - {_target_: ColorJitter, brightness: 0.2, contrast: 0.2}
        - {_target_: Normalize, mean: 0.5, std: 0.5}
      wrist: *jitter
  mobile:
    <<: *processor
    train_transforms: {head: *jitter}
