<?xml version="1.0" encoding="UTF-8"?>
<mime-info xmlns="http://www.freedesktop.org/standards/shared-mime-info">
  <mime-type type="application/x-bamboo-archive">
    <comment>Madake bundle</comment>
    <sub-class-of type="application/zip"/>
    <glob pattern="*.bar"/>
  </mime-type>
</mime-info>
