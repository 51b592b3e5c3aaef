/* An HTTP server on the first socket of LISTEN_FDS. It answers each connection with its pid. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

int main(void) {
    if (!getenv("LISTEN_PID") || atoi(getenv("LISTEN_PID")) != getpid()) return 64;
    for (;;) {
        int client = accept(3, NULL, NULL);
        if (client < 0) return 1;
        char text[1024];
        if (read(client, text, sizeof text) > 0) {
            int size =
                snprintf(text, sizeof text, "HTTP/1.0 200 OK\r\nContent-Length: 10\r\n\r\n%10d", getpid());
            send(client, text, size, MSG_NOSIGNAL);
        }
        close(client);
    }
}
