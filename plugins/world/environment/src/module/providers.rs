//! The services that the module offers. Each call checks the user's role, and goes to the part that has
//! its job.

use super::{EnvironmentModule, JoinPhase};
use crate::{groups, mark_edits, reconfiguring, scan_requests};
use madake_module::abi::{ROption, RSlice, RStr, RString, RVec};
use madake_module::{NodeId, Reply, Result};
use madake_world::controls::{Control, ControlValue, ControlsProvider, MAX_REQUEST};
use madake_world::editing::{
    Direction, EditingProvider, Membership, NewMark, OnConflict, Outcome, Overruled, Split,
};
use madake_world::environment::{
    Action, Addition, EnvironmentProvider, Event, Handle, ObjectInfo, Posture, Source, Tenure,
};
use madake_world::scans::{ScanSource, ScansProvider, StoredFile, Threshold};
use madake_world::sounds::{Sound, SoundsProvider};
use madake_world::units::{ModelSize, UnitsProvider};
use madake_world::{Fidelity, Motion, Part, PeerId, Pose, ScanAdjustment};
use madake_world::{channels::Parting, directory::ObjectId, link::Link};

impl EnvironmentProvider for EnvironmentModule {
    fn node(&mut self) -> Result<NodeId> {
        Ok(self.update)
    }

    fn events(&mut self) -> Result<RVec<Event>> {
        Ok(self.events.clone())
    }

    fn has_joined(&mut self) -> Result<bool> {
        Ok(self.join_phase == JoinPhase::Joined)
    }

    fn is_cut_off(&mut self) -> Result<bool> {
        Ok(self.last_parting == Parting::Silence && self.services.channels.peers()?.is_empty())
    }

    fn set_posture(&mut self, posture: Posture) -> Result<()> {
        self.services.host.wake(self.update);
        self.avatar.set_posture(posture)?;
        if let Some(interest) = &mut self.interest {
            interest.focus = posture.focus();
        }
        Ok(())
    }

    fn objects(&mut self) -> Result<RVec<ObjectInfo>> {
        self.table.list(&self.services)
    }

    fn onward(&mut self, id: ObjectId, part: Part) -> Result<Motion> {
        self.table.prepare_for_change(&mut self.services, id)?;
        self.table.onward(&self.services, id, part)
    }

    fn handle(&mut self, id: ObjectId) -> Result<ROption<Handle>> {
        Ok(self.table.handle(id).into())
    }

    fn add(&mut self, addition: Addition, reply: Reply<ObjectId>) -> Result<()> {
        self.services.expect_editor()?;
        match addition {
            Addition { source: Source::Model(path, unit), name, pose, tenure }
                if madake_kit::is_scan(&path) =>
            {
                if unit.is_some() || pose.is_some() || tenure != Tenure::Shared {
                    return Err(format!("{path} would be read as a scan, which has its own unit and position; give neither").into());
                }
                let source = ScanSource { paths: vec![path].into(), series: ROption::RNone };
                ScansProvider::add(self, source, ROption::RSome(name), reply)
            }
            _ => self.additions.begin(&self.services, addition, reply),
        }
    }

    fn upgrade(&mut self, id: ObjectId, module: RString, reply: Reply<ObjectId>) -> Result<()> {
        self.services.expect_editor()?;
        self.additions.begin_upgrade(&self.services, id, &module, reply)
    }

    fn remove(&mut self, id: ObjectId) -> Result<()> {
        self.services.expect_editor()?;
        self.editor.remove(&mut self.services, &mut self.table, id)
    }

    fn act(&mut self, id: ObjectId, action: Action) -> Result<()> {
        self.act_together(id, RSlice::default(), action)
    }

    fn pass(&mut self, id: ObjectId, peer: PeerId, done: Reply<()>) -> Result<()> {
        self.services.expect_editor()?;
        self.services.host.wake(self.update);
        self.table.pass(&mut self.services, id, peer, done)
    }

    fn set_fidelity(&mut self, fidelity: Fidelity) -> Result<()> {
        self.services.object_channels.set_fidelity(fidelity)
    }

    fn economise(&mut self, is_needed: bool) -> Result<()> {
        self.services.object_channels.economise(is_needed)
    }

    fn take_leave(&mut self) -> Result<()> {
        self.table.stop_loading();
        self.table.save_all(&mut self.services)
    }

    fn save(&mut self, path: RString, done: Reply<()>) -> Result<()> {
        let link = self.host.service::<Link>()?;
        let objects = self.table.listings(&mut self.services, link.invitation()?.grid.into())?;
        link.save(path, objects, done)
    }
}

impl EditingProvider for EnvironmentModule {
    fn find(&mut self, wanted: RStr<'_>) -> Result<RVec<ObjectInfo>> {
        self.table.find(&self.services, &wanted)
    }

    fn step(
        &mut self,
        direction: Direction,
        object: ROption<ObjectId>,
        on_conflict: OnConflict,
    ) -> Result<Outcome> {
        self.services.expect_editor()?;
        self.services.host.wake(self.update);
        self.editor.step(&mut self.services, &mut self.table, direction, object.into(), on_conflict)
    }

    fn next_step(&mut self, direction: Direction) -> Result<ROption<RString>> {
        Ok(self.editor.next_step(direction).map(RString::from).into())
    }

    fn set_gesture(&mut self, is_in_gesture: bool) -> Result<()> {
        self.editor.set_gesture(is_in_gesture);
        Ok(())
    }

    fn reset(&mut self, id: ObjectId) -> Result<()> {
        self.services.expect_editor()?;
        self.services.host.wake(self.update);
        groups::reset(&mut self.services, &mut self.table, &mut self.editor, id)
    }

    fn set_locked(&mut self, id: ObjectId, is_locked: bool) -> Result<()> {
        self.services.expect_editor()?;
        self.services.host.wake(self.update);
        self.table.set_locked(&mut self.services, id, is_locked)
    }

    fn split(&mut self, id: ObjectId, plane: ROption<Pose>, reply: Reply<Split>) -> Result<()> {
        self.services.expect_editor()?;
        self.table.prepare_for_change(&mut self.services, id)?;
        self.splits.begin(&self.services, &self.table, id, plane.into(), reply)
    }

    fn act_together(
        &mut self,
        id: ObjectId,
        others: RSlice<'_, ObjectId>,
        action: Action,
    ) -> Result<()> {
        if !self.table.is_personal(id) {
            self.services.expect_editor()?;
        }
        self.services.host.wake(self.update);
        let Self { services, table, editor, joint_moves, .. } = self;
        joint_moves.act(services, table, editor, id, &others, action)
    }

    fn group(&mut self, name: RStr<'_>, objects: RSlice<'_, ObjectId>) -> Result<()> {
        self.services.expect_editor()?;
        groups::group(&mut self.services, &mut self.table, &mut self.editor, &name, &objects)
    }

    fn ungroup(&mut self, member: ObjectId) -> Result<()> {
        self.services.expect_editor()?;
        groups::ungroup(&mut self.services, &mut self.table, &mut self.editor, member)
    }

    fn memberships(&mut self) -> Result<RVec<Membership>> {
        Ok(self.table.memberships().into())
    }

    fn add_marks(&mut self, marks: RVec<NewMark>) -> Result<()> {
        self.services.expect_editor()?;
        let Self { services, table, editor, .. } = self;
        editor.in_one_step("adding marks".into(), |editor| {
            marks.into_iter().try_for_each(|mark| mark_edits::add(services, table, editor, mark))
        })
    }

    fn edit_mark(
        &mut self,
        id: ObjectId,
        name: ROption<RString>,
        changes: RStr<'_>,
    ) -> Result<ObjectId> {
        self.services.expect_editor()?;
        mark_edits::edit(
            &mut self.services,
            &mut self.table,
            &mut self.editor,
            id,
            name.into(),
            &changes,
        )
    }

    fn reconfigure(&mut self, id: ObjectId, changes: RStr<'_>) -> Result<()> {
        self.services.expect_editor()?;
        self.services.host.wake(self.update);
        reconfiguring::reconfigure(&mut self.services, &mut self.table, id, &changes)
    }

    fn has_ignored_action(&mut self, id: ObjectId) -> Result<bool> {
        Ok(self.table.has_ignored_action(id))
    }

    fn load_again(&mut self, id: ObjectId) -> Result<()> {
        self.table.load_again(&self.services, id)
    }

    fn locked(&mut self) -> Result<RVec<ObjectId>> {
        Ok(self.table.locked())
    }

    fn overruled(&mut self) -> Result<RVec<Overruled>> {
        Ok(self.overruled.clone())
    }
}

impl ControlsProvider for EnvironmentModule {
    fn list(&mut self) -> Result<RVec<Control>> {
        Ok(self.services.controls.list())
    }

    fn revision(&mut self) -> Result<u64> {
        Ok(self.services.controls.revision)
    }

    fn changes(&mut self) -> Result<RVec<Control>> {
        Ok(self.control_changes.clone())
    }

    fn set(&mut self, id: ObjectId, name: RStr<'_>, value: ControlValue) -> Result<()> {
        self.services.expect_editor()?;
        self.table.expect_live(id)?;
        let value = self.services.controls.check(id, &name, &value)?;
        self.services.host.wake(self.update);
        self.editor.use_control(&mut self.services, &mut self.table, id, &name, value)
    }

    fn request(
        &mut self,
        id: ObjectId,
        request: RSlice<'_, u8>,
        reply: Reply<RVec<u8>>,
    ) -> Result<()> {
        self.services.expect_editor()?;
        if request.len() > MAX_REQUEST {
            return Err("a message to an object may have a megabyte; send it in pieces".into());
        }
        self.services.host.wake(self.update);
        self.table.request(&mut self.services, id, &request, reply)
    }
}

impl UnitsProvider for EnvironmentModule {
    fn preview(&mut self, path: RString, reply: Reply<ModelSize>) -> Result<()> {
        self.units.begin_preview(&self.services, &path, reply)
    }

    fn set_unit(&mut self, object: ROption<ObjectId>, metres: f64, done: Reply<()>) -> Result<()> {
        self.services.expect_editor()?;
        self.units.begin_correction(&self.services, &self.table, object.into(), metres, done)
    }
}

impl SoundsProvider for EnvironmentModule {
    fn node(&mut self) -> Result<NodeId> {
        Ok(self.services.sounds.node)
    }

    fn take_sounds(&mut self) -> Result<RVec<Sound>> {
        Ok(std::mem::take(&mut self.services.sounds.waiting).into())
    }

    fn listener(&mut self) -> Result<Posture> {
        Ok(self.avatar.posture().unwrap_or(Posture::standing(self.start)))
    }

    fn posture_of(&mut self, peer: PeerId) -> Result<ROption<Posture>> {
        let Some(avatar) = self.table.avatar_of(peer) else { return Ok(ROption::RNone) };
        let head = self.services.scene.motion(avatar, Part::BODY)?;
        Ok(head.map(|head| Posture {
            head: head.stopped_at(self.host.now()),
            pointer: ROption::RNone,
        }))
    }
}

impl ScansProvider for EnvironmentModule {
    fn add(
        &mut self,
        source: ScanSource,
        name: ROption<RString>,
        reply: Reply<ObjectId>,
    ) -> Result<()> {
        self.services.expect_editor()?;
        self.scans.add(&self.services, source, name.into(), reply)
    }

    fn add_voxels(&mut self, name: RStr<'_>, voxels: RVec<StoredFile>) -> Result<()> {
        self.scans.add_voxels(&self.services, &name, voxels)
    }

    fn adjust(&mut self, id: ObjectId, adjustment: ScanAdjustment) -> Result<()> {
        self.services.expect_editor()?;
        scan_requests::expect_scan(&self.table, id)?;
        self.services.host.wake(self.update);
        self.table.prepare_for_change(&mut self.services, id)?;
        self.table.adjust_scan(&mut self.services, id, adjustment)
    }

    fn sample(
        &mut self,
        id: ObjectId,
        &position: &[f64; 3],
        reply: Reply<ROption<f64>>,
    ) -> Result<()> {
        self.scans.sample(&self.services, &self.table, id, position, reply)
    }

    fn add_surface(
        &mut self,
        id: ObjectId,
        threshold: Threshold,
        name: ROption<RString>,
        reply: Reply<ObjectId>,
    ) -> Result<()> {
        self.services.expect_editor()?;
        self.scans.add_surface(&self.services, &self.table, id, threshold, name.into(), reply)
    }
}
