// Two Zenoh peers over UDP on loopback: `zenoh echo`, or `zenoh flood`.

#include "measure.h"
#include <zenoh.h>

static z_owned_publisher_t publisher;
static int is_echo, is_far;
static _Atomic int has_heard;

static void put(void) {
    static const uint8_t MESSAGE_BYTES[MESSAGE];
    z_owned_bytes_t payload;
    z_bytes_from_static_buf(&payload, (uint8_t *)MESSAGE_BYTES, MESSAGE);
    z_publisher_put(z_loan(publisher), z_move(payload), NULL);
}

static void take(z_loaned_sample_t *sample, void *context) {
    has_heard = 1;
    if (!is_far) is_echo ? note_echo() : note_messages(1);
    if (is_echo) put();
}

int main(int count, char **words) {
    require(count == 2, "tell whether to echo or flood");
    is_echo = !strcmp(words[1], "echo");
    is_far = split();
    const char *text = "{ listen: { endpoints: [] }, scouting: { multicast: { enabled: false } },"
                       "  transport: { link: { tx: { batch_size: 1200 } } } }";
    z_owned_config_t config;
    z_owned_session_t session;
    require(!zc_config_from_str(&config, text), "configure Zenoh");
    const char *role = is_far ? "connect/endpoints" : "listen/endpoints";
    require(!zc_config_insert_json5(z_loan_mut(config), role, "['udp/127.0.0.1:7447']"), "be found");
    require(!z_open(&session, z_move(config), NULL), "open a session");

    z_view_keyexpr_t ours, theirs;
    z_view_keyexpr_from_str(&ours, is_far ? "far" : "near");
    z_view_keyexpr_from_str(&theirs, is_far ? "near" : "far");
    z_publisher_options_t options;
    z_publisher_options_default(&options);
    options.congestion_control = Z_CONGESTION_CONTROL_BLOCK;
    options.is_express = is_echo;
    z_owned_closure_sample_t callback;
    z_closure(&callback, take, NULL, NULL);
    require(!z_declare_publisher(z_loan(session), &publisher, z_loan(ours), &options), "publish");
    require(!z_declare_background_subscriber(z_loan(session), z_loan(theirs), z_move(callback), NULL),
            "subscribe");

    while (is_far && !is_echo) put();
    while (!is_far && is_echo && !has_heard) {
        put();
        usleep(500000);
    }
    for (;;) pause();
}
