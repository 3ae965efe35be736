//! The real binary in real processes, and real libraries in the real kernel. Each file is a
//! user's situation; they are one program so that they are linked once.

mod calibrating_tools;
mod delegating_trust;
mod downloading;
mod driving_by_script;
mod examining_together;
mod finding_sessions;
mod hosting_real_models;
mod joining_from_anywhere;
mod keeping_house;
mod loading_modules;
mod looking_at_models;
mod losing_forwarders;
mod measuring_drift;
mod meeting_bad_input;
mod moving_by_tool;
mod outliving_servers;
mod reading_a_tracker;
mod reading_the_manual;
mod recording_poses;
mod resisting_attacks;
mod running_a_registry;
mod running_the_demo;
mod saving_a_session;
mod seeing_in_stereo;
mod seeing_the_same_pose;
mod sharing_a_model;
mod signing_and_trusting;
mod simulating_faults;
mod support;
mod surviving_interruptions;
mod taking_turns;
mod talking_to_other_programs;
mod weathering_the_network;
mod working_in_a_window;
mod writing_a_module;
