//! The real binary in real processes, and real libraries in the real kernel. Each file is a
//! user's situation; they are one program so that they are linked once.

mod driving_by_script;
mod hosting_real_models;
mod loading_modules;
mod looking_at_models;
mod meeting_bad_input;
mod running_the_demo;
mod sharing_a_model;
mod signing_and_trusting;
mod support;
