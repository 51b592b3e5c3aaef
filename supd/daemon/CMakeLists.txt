supd_module(daemon supd_config supd_control supd_engine supd_journal supd_keeper supd_logs supd_probes supd_process supd_report
            supd_snapshot supd_watch)
target_compile_definitions(supd_daemon PRIVATE SUPD_VERSION="${PROJECT_VERSION}")
supd_program(supd supd_daemon supd_supervisord)

# It is linked by gold, which can keep one copy of the many functions to which templates give the same code.
if(CMAKE_BUILD_TYPE STREQUAL Release)
    set(order ${PROJECT_SOURCE_DIR}/packaging/cmake/supd-order.txt)
    supd_order_code(supd ${order} -fuse-ld=gold -Wl,--icf=safe -Xlinker --section-ordering-file=${order})
endif()
