// Raw UDP by multicast on loopback, with blocking calls: `udp echo`, or `udp flood`.

#include "measure.h"
#include <arpa/inet.h>

enum { DATAGRAM = 1200 / MESSAGE * MESSAGE, BURST = 32, WINDOW = 2 };

// Each end hears a group of its own, and so not its own datagrams.
static struct sockaddr_in group_of(int end) {
    return (struct sockaddr_in){AF_INET, htons(7400 + end), {htonl(0xEFC00001 + end)}, {0}};
}

static int open_end(int end) {
    struct sockaddr_in group = group_of(end);
    struct ip_mreq membership = {group.sin_addr, {htonl(INADDR_LOOPBACK)}};
    int it = socket(AF_INET, SOCK_DGRAM, 0);
    require(!bind(it, (void *)&group, sizeof group), "bind");
    require(!setsockopt(it, IPPROTO_IP, IP_ADD_MEMBERSHIP, &membership, sizeof membership), "join");
    require(!setsockopt(it, IPPROTO_IP, IP_MULTICAST_IF, &membership.imr_interface, 4), "send");
    return it;
}

int main(int count, char **words) {
    require(count == 2, "tell whether to echo or flood");
    int is_echo = !strcmp(words[1], "echo"), ends[] = {open_end(0), open_end(1)}, is_far = split();
    struct sockaddr_in other = group_of(!is_far);
    char bytes[DATAGRAM] = {0};
    // The near end asks for one echo, or for a burst, and again when that has come.
    int replies = is_echo ? 1 : BURST, owed = is_far ? 0 : is_echo ? 1 : WINDOW;
    for (long received = 1;; received++) {
        for (; owed > 0; owed--) {
            size_t length = is_far && !is_echo ? DATAGRAM : MESSAGE;
            sendto(ends[is_far], bytes, length, 0, (void *)&other, sizeof other);
        }
        require(recv(ends[is_far], bytes, sizeof bytes, 0) > 0, "receive");
        owed = is_far ? replies : received % replies == 0;
        if (!is_far) is_echo ? note_echo() : note_messages(DATAGRAM / MESSAGE);
    }
}
