# SPDX-License-Identifier: BSD-3-Clause

app_common_dep = declare_dependency(include_directories: include_directories('..'))
