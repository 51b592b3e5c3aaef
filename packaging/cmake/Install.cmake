# What `cmake --install` puts where. packaging/package makes the .deb and the tarball from it.

set(docs share/doc/supd)

install(TARGETS supd supctl DESTINATION bin)
install(FILES packaging/supd.service DESTINATION lib/systemd/system)
install(FILES packaging/completions/supctl.bash DESTINATION share/bash-completion/completions RENAME supctl)
install(FILES packaging/completions/_supctl DESTINATION share/zsh/site-functions)
install(FILES packaging/completions/supctl.fish DESTINATION share/fish/vendor_completions.d)
install(FILES etc/supd.schema.json DESTINATION share/supd)
install(DIRECTORY docs/ DESTINATION ${docs})
install(DIRECTORY packaging/container packaging/kubernetes DESTINATION ${docs}/examples)
# Without the scripts that build supd, which need the checkout.
install(DIRECTORY etc/examples DESTINATION ${docs} USE_SOURCE_PERMISSIONS
        PATTERN prepare.sh EXCLUDE PATTERN run EXCLUDE PATTERN __pycache__ EXCLUDE PATTERN build EXCLUDE)

# The clients. Under the prefix /usr, Debian's python3 imports from this directory.
install(FILES python/supd_client.py DESTINATION lib/python3/dist-packages)
install(FILES include/supd/client.hpp DESTINATION include/supd)
add_library(client INTERFACE)
target_compile_features(client INTERFACE cxx_std_17)
install(TARGETS client EXPORT supdTargets INCLUDES DESTINATION include)
install(EXPORT supdTargets NAMESPACE supd:: DESTINATION share/cmake/supd)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(supdConfigVersion.cmake COMPATIBILITY SameMajorVersion ARCH_INDEPENDENT)
install(FILES packaging/cmake/supdConfig.cmake ${PROJECT_BINARY_DIR}/supdConfigVersion.cmake
        DESTINATION share/cmake/supd)

# Not in bin, where they would overwrite or hide a real supervisord.
install(CODE [[
    set(links "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/libexec/supd")
    file(MAKE_DIRECTORY "${links}")
    file(CREATE_LINK ../../bin/supd "${links}/supervisord" SYMBOLIC)
    file(CREATE_LINK ../../bin/supctl "${links}/supervisorctl" SYMBOLIC)
]])

# Written straight to their place, so that a build needs no lowdown.
install(CODE "set(man_pages \"${PROJECT_SOURCE_DIR}/packaging/man-pages\")
              set(version ${PROJECT_VERSION})")
install(CODE [[
    execute_process(COMMAND ${man_pages} "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/share/man" ${version}
                    RESULT_VARIABLE status)
    if(NOT status EQUAL 0)
        message(FATAL_ERROR "All is installed but the manual pages. They need lowdown (on Debian: lowdown).")
    endif()
]])
