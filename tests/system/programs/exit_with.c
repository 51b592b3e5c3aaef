/* exit_with STATUS: prints its worker's name, and exits. It starts faster than any installed program. */
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char** argv) {
    const char* name = getenv("SUPD_NAME");
    puts(name ? name : "");
    return argc > 1 ? atoi(argv[1]) : 0;
}
