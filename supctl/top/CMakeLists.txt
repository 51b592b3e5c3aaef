supd_library(ncurses curses.h libncurses-dev SHARED ncursesw STATIC libncursesw.a)
supd_library(tinfo term.h libncurses-dev SHARED tinfo STATIC libtinfo.a)
supd_module(top supd_views PRIVATE lib_ncurses lib_tinfo)
supd_favour_size(supd_top)
