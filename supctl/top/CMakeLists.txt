supd_library(ncurses curses.h libncurses-dev SHARED ncursesw STATIC libncursesw.a)
supd_library(tinfo term.h libncurses-dev SHARED tinfo STATIC libtinfo.a)
supd_module(top supd_views supd_attach PRIVATE lib_ncurses lib_tinfo)

# For a terminal that the machine has no description of. Nearly every terminal understands this one.
execute_process(COMMAND infocmp -0 -q -Q1 screen OUTPUT_VARIABLE terminfo OUTPUT_STRIP_TRAILING_WHITESPACE)
if(NOT terminfo MATCHES "^hex:[0-9A-F]+$")
    message(FATAL_ERROR "infocmp cannot describe the terminal type screen. "
                        "Install ncurses's programs and terminfo (on Debian: ncurses-bin and ncurses-base).")
endif()
file(GENERATE OUTPUT terminfo.cpp CONTENT "extern const char built_in_terminfo[] = \"${terminfo}\";\n")
target_sources(supd_top PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/terminfo.cpp)
