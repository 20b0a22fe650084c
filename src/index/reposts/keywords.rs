//! The words that distinguish two adverts, and those that do not. A change alters stored signatures.
//!
//! A keyword is a Latin word or one or two Han characters, so a longer name is listed by its first
//! two. `=` joins the spellings of one keyword.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

const LOCATIONS: &str = "北京=beijing 上海=shanghai 深圳=shenzhen 广州=guangzhou 杭州=hangzhou 成都 \
    南京 武汉 西安 苏州 天津 重庆 长沙 合肥 厦门 珠海 东莞 佛山 青岛 济南 郑州 大连 沈阳 长春 哈尔 石家 \
    太原 福州 南昌 昆明 贵阳 南宁 海口 三亚 兰州 银川 西宁 拉萨 乌鲁 呼和 无锡 常州 宁波 温州 烟台 雄安 \
    香港 澳门 台北 新加=singapore 东京 伦敦 纽约 硅谷 海外 远程=remote 海淀 朝阳 昌平 亦庄 沙河 西土";
const ROLES: &str = "前端=frontend 后端=后台=backend 客户 全栈 算法 测试=测开=qa 运维=sre 运营 产品 \
    设计 销售 市场 财务 法务 行政 人力=hr 硬件 嵌入 芯片 射频 安全 数据 架构 编译 视觉=cv 语音 推荐 搜索 \
    广告 风控 量化 策划 客服 采购 翻译 编辑 教师 java c++ python go=golang rust php android=安卓 ios \
    nlp fpga";
const CONTRACT_TYPES: &str = "实习=intern 社招 校招=秋招=春招=应届";
const RECRUITING_WORDS: &str = "招 聘 招聘 诚聘 急招 直招 热招 招募 招人 招新 再招 补招 \
    内推 直推 岗 岗位 职位 hc 校园";
const BOILERPLATE: &str = "急 急急 组内 部门 团队 方向 火热 进行 正式 启动 开启 开始 更新 最新 最后 \
    大量 多多 欢迎 投递 长期 有效 持续 继续 重发 再发 转发 转载 帮转 代发 机会 核心 提前 批 联系 跟进 base 工程 师 生 年 届 中 \
    的 了 啦 啊 呀 哦 来 和 及 与 顶 ing re zz";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum KeywordKind {
    Location,
    Role,
    ContractType,
    /// Marks an advert, and does not distinguish it.
    Recruiting,
    Boilerplate,
}

#[derive(Clone, Copy)]
pub(crate) struct Keyword {
    pub kind: KeywordKind,
    /// A bit that identifies the keyword in a set of its kind.
    pub mask: u64,
}

pub(crate) fn get_keywords() -> &'static FxHashMap<&'static str, Keyword> {
    static KEYWORDS: LazyLock<FxHashMap<&str, Keyword>> = LazyLock::new(|| {
        let mut keywords = FxHashMap::default();
        for (kind, list) in [
            (KeywordKind::Location, LOCATIONS),
            (KeywordKind::Role, ROLES),
            (KeywordKind::ContractType, CONTRACT_TYPES),
            (KeywordKind::Recruiting, RECRUITING_WORDS),
            (KeywordKind::Boilerplate, BOILERPLATE),
        ] {
            for (index, spellings) in list.split(' ').enumerate() {
                let keyword = Keyword { kind, mask: 1 << index };
                keywords.extend(spellings.split('=').map(|spelling| (spelling, keyword)));
            }
        }
        keywords
    });
    &KEYWORDS
}
