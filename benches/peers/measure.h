// What `udp.c` and `zenoh.c` share. Each forks into two ends, and prints the median round trip in
// microseconds, or the messages delivered in a second.

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

enum { MESSAGE = 64, MAX_TRIPS = 1 << 22 };
static const double WARMING_UP = 1.5, SPELL = 3;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static void require(int condition, const char *what) {
    if (!condition) {
        fprintf(stderr, "cannot %s\n", what);
        exit(1);
    }
}

// Returns whether this is the far end, which ends with the near one.
static int split(void) {
    pid_t far = fork();
    require(far >= 0, "fork");
    if (far == 0) prctl(PR_SET_PDEATHSIG, SIGKILL);
    alarm(60);
    return far == 0;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// Call it whenever an echo comes. It ends the program when it has enough.
static void note_echo(void) {
    static double trips[MAX_TRIPS], began, last;
    static size_t count;
    double time = now();
    if (began == 0) began = time + WARMING_UP;
    if (time > began) trips[count++] = time - last;
    last = time;
    if (time > began + SPELL || count == MAX_TRIPS) {
        qsort(trips, count, sizeof *trips, ascending);
        printf("%.2f\n", trips[count / 2] * 1e6);
        fflush(stdout);
        _exit(0);
    }
}

// Likewise, whenever so many messages come.
static void note_messages(size_t more) {
    static double began;
    static size_t count, calls;
    count += more;
    if (calls++ % 256) return;
    double time = now();
    if (began == 0) began = time + WARMING_UP;
    if (time < began) count = 0;
    if (time > began + SPELL) {
        printf("%.0f\n", count / (time - began));
        fflush(stdout);
        _exit(0);
    }
}
