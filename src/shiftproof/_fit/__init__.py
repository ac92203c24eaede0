"""The automatic estimators: several learners, validated on whole environments and blended."""
