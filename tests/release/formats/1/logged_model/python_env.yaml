python: 3.15.1
build_dependencies:
- pip
- setuptools
- wheel
dependencies:
- -r requirements.txt
